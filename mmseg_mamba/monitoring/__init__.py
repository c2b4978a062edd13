"""What maps say about the ground: what changed, and how much lies in each district."""
