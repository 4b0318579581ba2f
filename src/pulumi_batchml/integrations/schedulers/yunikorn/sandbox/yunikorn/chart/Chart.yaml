apiVersion: v2
name: yunikorn
description: Stands in for YuniKorn's chart, which its Go module lacks. It has only the scheduler.
version: 1.9.0
