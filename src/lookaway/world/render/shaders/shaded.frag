uniform sampler2DArray patterns;
uniform sampler2DShadow shadows;
uniform vec3 sun, horizon;
uniform float sunlight, ambient, haze, light;
in vec3 normal, shadow_coordinates, to_eye;
in vec2 texture_coordinates;
flat in vec3 albedo;
flat in vec4 surface_material;
out vec4 fragment_colour;

const float ROCK_TEXTURE_INDEX = 3.0;

void main() {
    vec3 unit_normal = normalize(normal);
    // Low-frequency noise hides the repetition of the texture.
    float coarse_noise = texture(patterns, vec3(texture_coordinates * 0.113, ROCK_TEXTURE_INDEX)).r;
    float pattern = 2.0 * texture(patterns, vec3(texture_coordinates, surface_material.x)).r
        * (surface_material.x > 1.5 ? 0.7 + 0.6 * coarse_noise : 1.0);
    vec2 centre_offset = abs(shadow_coordinates.xy - 0.5);
    float sun_visibility = max(
        texture(shadows, shadow_coordinates), smoothstep(0.42, 0.5, max(centre_offset.x, centre_offset.y))
    );
    float brightness = ambient * (0.8 + 0.2 * unit_normal.y + 0.08 * unit_normal.x)
        + sunlight * sun_visibility * max(dot(unit_normal, sun), 0.0);
    vec3 colour = albedo * pattern * sqrt(brightness);
    float distance = length(to_eye) / haze;
    colour = mix(colour, horizon, 1.0 - exp2(-3.0 * distance * sqrt(distance))) * light;
    fragment_colour = vec4(mix(colour, albedo, surface_material.z), surface_material.w);
}
