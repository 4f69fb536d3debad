"""vftui's own agent: a chat loop with a shell."""
