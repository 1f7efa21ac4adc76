"""Scripts that fit the small models which ropewalk ships."""
