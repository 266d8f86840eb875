uniform mat4 from_clip;
uniform vec3 eye;
out vec3 direction;

void main() {
    gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.999999, 1.0);
    vec4 ray_point = from_clip * vec4(gl_Position.xy, 0.9, 1.0);
    direction = ray_point.xyz / ray_point.w - eye;
}
