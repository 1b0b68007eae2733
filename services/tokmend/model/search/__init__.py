"""Which of the candidate tokens ship: their harm, and the size that passes."""
