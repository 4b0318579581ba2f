"""Fits a linear scorer with TensorFlow. The weights lie on the parameter servers of TF_CONFIG."""

import json
import os

import tensorflow.compat.v1 as tf

config = json.loads(os.environ["TF_CONFIG"])
role, index = config["task"]["type"], config["task"]["index"]
tf.disable_eager_execution()
cluster = tf.train.ClusterSpec(config["cluster"])
server = tf.distribute.Server(cluster, job_name=role, task_index=index)
if role == "ps":
    server.join()

own = f"/job:worker/task:{index}"
with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=own)):
    step = tf.train.get_or_create_global_step()
    weights = tf.get_variable("weights", [16, 1], initializer=tf.zeros_initializer())
    inputs = tf.random.normal([int(os.environ.get("BATCH_SIZE", "256")), 16])
    loss = tf.reduce_mean(tf.square(inputs @ weights - inputs[:, :1]))
    update = tf.train.GradientDescentOptimizer(0.01).minimize(loss, step)

# A worker talks only to the servers, so that it does not fail when another has ended.
only = tf.ConfigProto(device_filters=["/job:ps", own], allow_soft_placement=True)
with tf.train.MonitoredTrainingSession(server.target, is_chief=index == 0, config=only) as session:
    done = 0
    while done < int(os.environ.get("STEPS", "200")):
        _, done, value = session.run([update, step, loss])
        print(f"step {done} loss {value:.6f}", flush=True)
