title: Recency weights
description: >-
  The experiments of "Temporal Importance Factor for Loss Functions for CTR Prediction"
  (Türksoy, Türkmen and Durmuş, arXiv 2311.16878): seven networks, each trained with and without
  weights that follow a row's age. The rows are cut 8:1:1 in time order. Every column is a
  category, as in avazu_x4, and each network has the settings that the BARS benchmark tuned for it
  on Avazu. Rows marked "ours" are not the paper's.
notes:
  - >-
    Unlike FuxiCTR, which the paper used, this clips no gradients, and cuts the rate and stops on
    validation log loss alone. RelaImp is (AUC - 0.5) / (the baseline's AUC - 0.5) - 1.
seeds: [2019]
timing: {batch_size: 8192}
benchmark: {format: avazu, rows: 40428967}

parts:
  bars:
    origin: paper
    defaults: false
    split: {shares: [8, 1, 1]}
    # avazu_x4: a row for each value seen twice, one for all others, and three calendar fields.
    min_count: 2
    max_rows: 16777216
    shared_rows: 1
    new_id_rate: 0
    number_inputs: rows
    calendar: [hour, weekday, weekend]
    dim: 16
    initial_scale: 1.0e-4
    dropout: 0
    batch_norm: false
    optimiser: dense-adam
    learning_rate: 1.0e-3
    weight_decay: 0
    batch_size: 10000
    order: shuffled
    shuffle_rows: 1000000
    epochs: 100
    final_decay: 0
    recalibrate: false
    keep_best: true
    checks: 1
    patience: 2
    plateau_decay: 0.1
    recency: none
    scale_weights: false
    precision: fp32

  DNN: {model: dnn, hidden: [1000, 1000, 1000, 1000], table_penalty: 1.0e-8}
  DCN: {model: dcn, cross_layers: 3, hidden: [2000, 2000, 2000], table_penalty: 1.0e-8}
  DeepFM: {model: deepfm, hidden: [2000, 2000, 2000, 2000], table_penalty: 0}
  FiBiNET:
    {model: fibinet, bilinear: interaction, hidden: [2000, 2000, 2000], dropout: 0.1, table_penalty: 0}
  PNN: {model: pnn, hidden: [1000, 1000, 1000], table_penalty: 1.0e-9}
  MaskNet:
    model: masknet
    mask_structure: parallel
    mask_blocks: 6
    mask_width: 500
    mask_ratio: 0.8
    mask_layer_norm: false
    hidden: [2000, 2000, 2000]
    table_penalty: 1.0e-9
  FinalMLP:
    model: finalmlp
    hidden: [2000, 2000, 2000]
    batch_norm: true
    second_hidden: [500]
    fusion_heads: 20
    gates: false
    table_penalty: 1.0e-9

  plain: {recency: none}
  linear: {recency: linear, recency_alpha: 1}
  logarithmic: {recency: log}
  exponential: {recency: exp}
  anti: {recency: anti}
  time order: {origin: ours, order: time, epochs: 1, keep_best: false, patience: null}

tables:
  table-1:
    title: Table 1. Linear weights
    question: Do linear recency weights help?
    base: bars
    grid:
      model: &models [DNN, DCN, DeepFM, FiBiNET, PNN, MaskNet, FinalMLP]
      training: [plain, linear]
    against: plain
    columns: &columns [log_loss, auc, auc_change, rela_imp, verdict]
    published: # AUC and log loss
      DNN: {plain: &dnn [.7462, .3988], linear: [.7479, .3966]}
      DCN: {plain: &dcn [.7454, .3990], linear: [.7467, .3979]}
      DeepFM: {plain: &deepfm [.7459, .3982], linear: [.7500, .3970]}
      FiBiNET: {plain: &fibinet [.7401, .4004], linear: [.7456, .3987]}
      PNN: {plain: &pnn [.7476, .3994], linear: [.7499, .3971]}
      MaskNet: {plain: &masknet [.7428, .4000], linear: [.7464, .3980]}
      FinalMLP: {plain: &finalmlp [.7480, .3970], linear: [.7506, .3954]}

  table-2:
    title: Table 2. Weights that favour old rows
    question: Does favouring old rows help?
    caption: The control. On a log that drifts, it should do worse than no weights.
    base: bars
    grid:
      model: [DNN]
      training: [plain, anti]
    against: plain
    columns: *columns
    frontier: false
    published:
      DNN: {plain: [.7463, .39887], anti: [.7445, .40010]}

  table-3:
    title: Table 3. The shape of the weights
    question: Do the paper's three shapes of weights help?
    base: bars
    grid:
      model: *models
      training: [plain, linear, logarithmic, exponential]
    against: plain
    columns: *columns
    frontier: false
    figures: {weights: "Figure 2. The weight of each training period"}
    published:
      DNN: {plain: *dnn, linear: [.7480, .3966], logarithmic: [.7469, .3978], exponential: [.7489, .3961]}
      DCN: {plain: *dcn, linear: [.7467, .3979], logarithmic: [.7463, .3990], exponential: [.7479, .3970]}
      DeepFM: {plain: *deepfm, linear: [.7500, .3971], logarithmic: [.7490, .3975], exponential: [.7508, .3962]}
      FiBiNET: {plain: *fibinet, linear: [.7457, .3987], logarithmic: [.7427, .3998], exponential: [.7410, .4001]}
      PNN: {plain: *pnn, linear: [.7480, .3971], logarithmic: [.7497, .3971], exponential: [.7493, .3973]}
      MaskNet: {plain: *masknet, linear: [.7464, .3981], logarithmic: [.7465, .3981], exponential: [.7467, .3976]}
      FinalMLP: {plain: *finalmlp, linear: [.7507, .3955], logarithmic: [.7496, .3964], exponential: [.7511, .3955]}

  time-order:
    title: One pass in time order
    question: Does one unweighted pass in time order beat shuffling?
    caption: The row that the paper lacks. All else is as in Table 1.
    base: bars
    grid:
      model: *models
      training: [plain, time order]
    against: plain
    columns: *columns

  defaults:
    title: freshctr's own defaults
    question: Do freshctr's defaults beat the paper's recipe?
    caption: >-
      What freshctr does without its search on the same training rows, beside the paper's DeepFM.
    grid:
      model:
        plain DeepFM: [bars, DeepFM, plain]
        freshctr's defaults: {origin: ours, split: {shares: [8, 1, 1]}}
    against: plain DeepFM
    columns: [log_loss, auc, auc_change, verdict, calibration, memory, p95]
