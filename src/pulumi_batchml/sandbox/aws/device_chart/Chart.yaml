apiVersion: v2
name: stand-in
description: Stands for the chart of a device plugin or exporter, which would need the hardware.
version: 0.0.0
