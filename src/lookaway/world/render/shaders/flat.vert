// Flat shading. The alpha channel holds the instance id, or 0 if the id is greater than 255.
flat out vec4 colour;

void main() {
    gl_Position = to_clip * vec4(compute_world_position(), 1.0);
#if defined(LIT)
    vec3 normal = compute_world_normal();
    vec3 hemisphere = 1.35 * mix(vec3(0.258, 0.279, 0.314), vec3(1.0), 0.5 + 0.5 * normal.y);
    float direct = 2.1 * max(dot(normal, normalize(vec3(-6.0, 12.0, 8.0))), 0.0);
    colour = vec4(colour_and_id.rgb * pow((hemisphere + direct) / 3.14159, vec3(1.0 / 2.2)), 1.0);
#elif defined(INSTANCE_IDS)
    colour = vec4(colour_and_id.a / 65535.0);
#else
    colour = vec4(colour_and_id.rgb, colour_and_id.a > 255.0 ? 0.0 : colour_and_id.a / 255.0);
#endif
}
