"""Compiles mT5-XXL's train step for 64 simulated devices, from shapes alone, and gives its memory.

python benchmarks/large_model.py [--mesh fsdp=16,tensor=4] [--lower-only]
"""

import argparse
import json
import math
import time

import jax

from t2t import config, sharding
from t2t.models.stack import Execution
from t2t.models.transformer import Transformer
from t2t.models.weights import parameter_count
from t2t.training.trainer import Trainer, memory_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--mesh", default="fsdp=16,tensor=4")
parser.add_argument("--rows", type=int, default=128, help="of 1,024 and 229 tokens")
parser.add_argument("--lower-only", action="store_true", help="for TPU, which needs none")
arguments = parser.parse_args()

jax.config.update("jax_num_cpu_devices", 64)
settings = ["ModelConfig.dtype='bfloat16'", "Optimizer.name='adafactor'"]
job = config.build_job("Pretrain", [config.model_file("mt5_xxl")], {"JOB.out": ""}, settings)
execution = Execution(sharding.make_mesh(arguments.mesh), remat=True, scan_layers=True)
model = Transformer(job.model, execution)
trainer = Trainer(model, job.optimizer, job.training, arguments.rows, (1024, 229))
parts = jax.tree.map(
    lambda x, own: 4 * math.prod(own.shard_shape(x.shape)), trainer.shapes, trainer.shardings
)
found = {"parameters": parameter_count(job.model), "state_gb": sum(jax.tree.leaves(parts)) / 1e9}

started, traced = time.monotonic(), trainer.trace(dropout=0.0)
if arguments.lower_only:
    lowered = traced.lower(lowering_platforms=("tpu",))
    found["platforms"] = (
        lowered._lowering.compile_args.get("platforms") or lowered._lowering._platforms
    )
    found["devices"] = int(lowered.as_text().partition("num_partitions = ")[2].partition(" ")[0])
else:
    found["step_gb"] = memory_of(traced.lower().compile()) / 1e9
print(json.dumps(found | {"seconds": round(time.monotonic() - started)}))
