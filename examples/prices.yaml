# For --price-file. The amounts are made up.
version: 1
prices:
- {instanceType: m5.xlarge, hourly: 0.192}
- {instanceType: m5.xlarge, capacityType: spot, hourly: 0.08}
- {instanceType: m5.xlarge, capacityType: spot, zone: eu-west-1b, hourly: 0.065}
