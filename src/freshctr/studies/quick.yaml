extends: [recency, serving]
title: Both papers, in small
description: >-
  The recency and serving studies with fewer networks, small tables and one seed. It checks
  that all works, on your log or on a generated one, before a long run.
notes: []
synthetic: {days: 12, rows_per_day: 10000, drift: 0.25}
seeds: [0]
scale: {buckets: 1/4096, batch: 1/20}
timing: {calls: 20, fresh_process: false}

parts:
  DNN: {hidden: [64, 32]}
  DeepFM: {hidden: [64, 32]}
  bars: {epochs: 4}

tables:
  table-1: {grid: {model: [DNN, DeepFM]}, frontier: false}
  table-3: {grid: {model: [DNN, DeepFM]}}
  time-order: {grid: {model: [DNN, DeepFM]}, frontier: false}
  defaults: null
  table-9: {grid: {model: {AutoInt: null}}}
  search: null
  compression: {grid: {model: {AutoInt: null}, table: [C0, C2, C3]}}
  distillation: {grid: {teaching: {by AutoInt: null}}}
