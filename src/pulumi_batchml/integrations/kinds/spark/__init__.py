"""The Spark operator and its SparkApplication."""
