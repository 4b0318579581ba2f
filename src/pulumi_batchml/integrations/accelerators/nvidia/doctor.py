"""The node image that GPU pools need."""

from pulumi_batchml.commands.doctor.interfaces import ImageVariant

PROVIDES = (ImageVariant("nvidia", lambda pool: pool.has_gpus),)
