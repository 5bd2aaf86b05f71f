"""A node autoscaler for Kubernetes on AWS that packs by price and can replay every decision."""

lazy from .schemas import events
lazy from .streams.subscription import subscribe

__all__ = ["events", "subscribe"]
