"""The selective scan: one operator in front of four back ends."""
