flat in vec4 colour;
out vec4 fragment_colour;

void main() {
    fragment_colour = colour;
#if defined(UNOCCLUDED)
    // Use a constant depth per entity that decreases with the id, so each covered pixel passes the depth test once.
    gl_FragDepth = 1.0 - colour.r * 100.0;
#endif
}
