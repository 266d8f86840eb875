uniform sampler2DArray patterns;
uniform vec3 sky, horizon;
uniform float light;
in vec3 direction;
out vec4 fragment_colour;

const float ROCK_TEXTURE_INDEX = 3.0;

void main() {
    vec3 ray = normalize(direction);
    float height = max(ray.y, 0.0);
    float noise = textureLod(patterns, vec3(0.16 * ray.xz / (height + 0.2), ROCK_TEXTURE_INDEX), 1.0).r;
    float cloud = smoothstep(0.52, 0.7, noise);
    vec3 colour = mix(horizon, mix(sky, vec3(0.97), 0.8 * cloud), smoothstep(0.0, 0.35, height));
    fragment_colour = vec4(colour * light, 1.0);
}
