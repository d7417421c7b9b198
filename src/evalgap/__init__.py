"""How high can the failure rate be in deployment, given a safety eval and real traffic?"""
