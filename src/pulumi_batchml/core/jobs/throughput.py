"""How fast the controllers of jobs may work.

Each serves all teams from one line. With upstream's one to five threads and 20 to 100 requests a
second, one team's backlog holds up the others' jobs for minutes.
"""

THREADS = 16
QPS, BURST = 500, 1000
