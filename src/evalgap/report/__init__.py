"""Result objects to text and pictures."""
