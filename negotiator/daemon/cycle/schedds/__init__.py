"""A cycle's dealings with schedds and startds: requests come in, and matches and rejections go out."""
