"""What HaplotypeCaller is shown, and what it gives."""
