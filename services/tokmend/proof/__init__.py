"""The seven promises of every repair, checked on finished files."""
