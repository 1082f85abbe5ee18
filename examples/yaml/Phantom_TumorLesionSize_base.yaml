dataset_path: demo
tag: phantoms
doc_to_visual: !function plumbench.doc_to_visual
doc_to_text: !function plumbench.doc_to_text_TumorLesionSize_CoT
doc_to_target: !function plumbench.doc_to_target_TumorLesionSize
process_results: !function plumbench.process_results_TumorLesionSize
metric_list:
  - {metric: avgMAE, aggregation: !function plumbench.aggregate_results_avgMAE, higher_is_better: false}
  - {metric: SuccessRate, aggregation: !function plumbench.aggregate_results_SuccessRate, higher_is_better: true}
lmms_eval_specific_kwargs:
  default: {reshape_image_hw: [256, 256]}
