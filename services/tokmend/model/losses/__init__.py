"""One loss a file. Each is a function of what the student and the teacher made of a batch."""
