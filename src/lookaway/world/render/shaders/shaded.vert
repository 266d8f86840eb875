uniform mat4 to_shadow;
uniform vec3 eye;
out vec3 normal, shadow_coordinates;
out vec2 texture_coordinates;
out vec3 to_eye;
flat out vec3 albedo;
flat out vec4 surface_material;

void main() {
    vec3 position = compute_world_position();
    gl_Position = to_clip * vec4(position, 1.0);
    normal = compute_world_normal();
    to_eye = eye - position;
    float texel_size = 2.0 / 1024.0 / length(vec3(to_shadow[0].x, to_shadow[1].x, to_shadow[2].x));
    shadow_coordinates = (to_shadow * vec4(position + 1.5 * texel_size * normal, 1.0)).xyz * 0.5 + 0.5;
    mat3 axes = get_instance_axes();
    vec3 local_metres = (vertex_position + 0.5) * vec3(length(axes[0]), length(axes[1]), length(axes[2]));
    // Project the texture vertically onto horizontal faces, and diagonally onto all others, which avoids a seam.
    vec3 absolute_normal = abs(vertex_normal);
    texture_coordinates = absolute_normal.y > 0.999 && length(vertex_position.xz) > 0.1
        ? local_metres.xz : vec2(local_metres.x + local_metres.z, local_metres.y);
    texture_coordinates = texture_coordinates / material.y + fract(colour_and_id.a * vec2(0.2, 0.25));
    albedo = colour_and_id.rgb;
    surface_material = material;
}
