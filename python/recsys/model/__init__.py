"""The versioned model format, and the maths that training and serving share."""
