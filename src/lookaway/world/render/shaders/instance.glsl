// Prepended to each instanced vertex shader. Transforms a unit primitive by its instance matrix.
uniform mat4 to_clip;
in vec3 vertex_position, vertex_normal;
in vec4 matrix_row_x, matrix_row_y, matrix_row_z, colour_and_id, material;

vec3 compute_world_position() {
    return vec4(vertex_position, 1.0) * mat3x4(matrix_row_x, matrix_row_y, matrix_row_z);
}

mat3 get_instance_axes() {
    return transpose(mat3(matrix_row_x.xyz, matrix_row_y.xyz, matrix_row_z.xyz));
}

vec3 compute_world_normal() {
    mat3 axes = get_instance_axes();
    return normalize(mat3(cross(axes[1], axes[2]), cross(axes[2], axes[0]), cross(axes[0], axes[1])) * vertex_normal);
}
