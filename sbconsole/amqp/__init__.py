"""AMQP 1.0 values and message sections. No I/O."""
