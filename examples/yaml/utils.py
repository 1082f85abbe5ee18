from plumbench.tasks.medical.hooks import process_results_TumorLesionSize


def within_2_mm(doc, results):
    error = process_results_TumorLesionSize(doc, results)["avgMAE"]
    return {"within_2_mm": error["success"] and error["MAE"] <= 2}
