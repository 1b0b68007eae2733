"""Which of the candidate tokens ship: their harm, their order, and the size that passes."""
