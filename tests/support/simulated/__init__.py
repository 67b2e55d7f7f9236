"""The sandbox's EC2 and daskops's commands in one process, on a clock of their own.

Instances have states and no containers, and `nodes` stands in for SSH, Ansible and Dask. So this
tests the EC2 side alone, and does so hundreds of times faster.
"""
