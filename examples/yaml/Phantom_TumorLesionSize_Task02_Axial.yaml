include: Phantom_TumorLesionSize_base.yaml
task: Phantom_TumorLesionSize_Task02_Axial
process_results: !function utils.within_2_mm
metric_list:
  - {metric: within_2_mm, aggregation: mean, higher_is_better: true}
