"""One module per outside file format, each giving frames in our schemas."""
