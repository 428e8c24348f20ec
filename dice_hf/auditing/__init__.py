"""`audit`: does a model treat the people in these documents differently, and what does DICE change?"""
