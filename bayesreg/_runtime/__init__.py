"""Threads, interrupts, progress and memory limits."""
