# The pytorch plugin gives each pod its MASTER_ADDR, WORLD_SIZE and RANK.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: resnet
spec:
  plugins:
    pytorch: []
  tasks:
    - name: master
      replicas: 1
      template: &trainer
        spec:
          containers:
            - name: trainer
              image: public.ecr.aws/deep-learning-containers/pytorch:2.12-cu130-amzn2023
              command:
                - sh
                - -c
                - >-
                  exec torchrun --nnodes=$WORLD_SIZE --node-rank=$RANK
                  --master-addr=$MASTER_ADDR --master-port=$MASTER_PORT /code/train.py
              env:
                - {name: PET_NPROC_PER_NODE, value: auto} # one process for each GPU
                - {name: CHECKPOINT_DIR, value: /mnt/checkpoints/resnet}
              resources:
                limits:
                  cpu: 96
                  memory: 1000Gi
                  nvidia.com/gpu: 8
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - name: code
              configMap: {name: resnet-code}
    - name: worker
      replicas: 2
      template: *trainer
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: resnet-code
data:
  train.py: |
    """Fits a small network with DDP, under torchrun. Any number of ranks ends with the same weights."""

    import os
    import time
    from pathlib import Path

    import torch
    import torch.distributed as dist

    STEPS = int(os.environ.get("STEPS", "200"))
    STEP_PAUSE = float(os.environ.get("STEP_PAUSE", "0"))  # In seconds, to stand for a larger model.
    FOLDER = Path(os.environ.get("CHECKPOINT_DIR", "/mnt/checkpoints/train"))
    BATCH, SAVE_EVERY = 256, 10


    def save(step):
        """A checkpoint counts once its marker exists, since a bucket's mount cannot rename."""
        state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
        with (FOLDER / f"step-{step:08}.pt").open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        (FOLDER / f"step-{step:08}.done").write_bytes(b"")
        for old in sorted(FOLDER.glob("step-*")):  # Each marker goes before its checkpoint.
            if old.stem != f"step-{step:08}":
                old.unlink()


    def load():
        markers = sorted(FOLDER.glob("step-*.done"))
        return torch.load(markers[-1].with_suffix(".pt"), map_location="cpu") if markers else None


    has_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu")
    if has_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if has_gpu else "gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(0)
    truth = torch.randn(16, 1) / 4
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
    optimizer = torch.optim.SGD(model.to(device).parameters(), lr=0.01, momentum=0.9)

    # Only rank 0 needs the volume. Without one it saves nothing: a pod's own disk goes with the pod.
    saves = rank == 0 and FOLDER.parent.is_dir()
    if saves:
        FOLDER.mkdir(exist_ok=True)
    elif rank == 0:
        print(f"no volume at {FOLDER.parent}, so a restart begins again at step 1", flush=True)
    shared = [load() if saves else None]
    dist.broadcast_object_list(shared)
    done = 0
    if state := shared[0]:
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
    if rank == 0:
        print(f"resumed at step {done}" if done else f"training on {ranks} ranks", flush=True)

    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for step in range(done + 1, STEPS + 1):
        # The step alone decides the batch, and each rank takes its share.
        inputs = torch.randn(BATCH, 16, generator=torch.Generator().manual_seed(step))[rank::ranks]
        errors = parallel(inputs.to(device)) - torch.sin(inputs @ truth).to(device)
        loss = errors.square().sum() / BATCH
        optimizer.zero_grad()
        (loss * ranks).backward()  # DDP averages the gradients, and the shares must add up.
        optimizer.step()
        dist.all_reduce(total := loss.detach())
        if rank == 0:
            print(f"step {step} loss {total.item():.6f}", flush=True)
        if saves and (step % SAVE_EVERY == 0 or step == STEPS):
            save(step)
        time.sleep(STEP_PAUSE)

    if rank == 0:
        weights = torch.nn.utils.parameters_to_vector(model.parameters())
        print(f"final weights: sum {weights.sum():.6f} norm {weights.norm():.6f}", flush=True)
    dist.barrier()
    dist.destroy_process_group()
