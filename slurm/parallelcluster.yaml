# AWS ParallelCluster 3 with a queue of spot instances. It has NOT been run on AWS.
# Fill in the capitals, then: pcluster create-cluster --cluster-name mpirna --cluster-configuration parallelcluster.yaml
# Install mpirna with its extra 's3' under /shared, and give runs --scratch /scratch and --work-dir /shared/work.
Region: REGION
Image:
  Os: ubuntu2404
HeadNode:
  InstanceType: m6i.xlarge
  Networking:
    SubnetId: SUBNET_ID
  Ssh:
    KeyName: KEY_NAME
  Iam:
    S3Access:
      - BucketName: BUCKET
Scheduling:
  Scheduler: slurm
  SlurmSettings:
    EnableMemoryBasedScheduling: true
  SlurmQueues:
    - Name: spot
      CapacityType: SPOT
      AllocationStrategy: capacity-optimized
      ComputeSettings:
        LocalStorage:
          EphemeralVolume:
            MountDir: /scratch
      ComputeResources:
        # Each has 32 virtual cores, 128 GiB and a local NVMe disk.
        - Name: workers
          Instances:
            - InstanceType: m6id.8xlarge
            - InstanceType: m5d.8xlarge
            - InstanceType: m5ad.8xlarge
          MinCount: 0
          MaxCount: 8
      Networking:
        SubnetIds:
          - SUBNET_ID
      Iam:
        S3Access:
          - BucketName: BUCKET
            EnableWriteAccess: true
SharedStorage:
  # Checkpoints live here, and so outlive the instances that are taken back.
  - Name: shared
    MountDir: /shared
    StorageType: Ebs
    EbsSettings:
      VolumeType: gp3
      Size: 1000
