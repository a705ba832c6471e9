"""TFR for classes."""

from dataclasses import replace

from tfr_dist.kernels.features import Features
from tfr_dist.methods.base import Learned
from tfr_dist.methods.tfr.fit import ClassFit
from tfr_dist.methods.tfr.metric import MetricFit
from tfr_dist.methods.tfr.settings import ClassSettings
from tfr_dist.problem.dataset import Dataset
from tfr_dist.problem.plan import Plan


class ClassTFR(ClassSettings):
    def _fit(self, data: Dataset, features: Features, plan: Plan) -> ClassFit:
        kind = MetricFit if self.embedding == "metric" else ClassFit
        return kind(self, self.bound_kernels(data), features, data, plan)

    def build_shared(self, data: Dataset, features: Features, plan: Plan) -> None:
        self._fit(data, features, plan).bank_and_geometry()

    def learn(self, data: Dataset, features: Features, plan: Plan) -> Learned:
        learned = self._fit(data, features, plan).run()
        graphs = {
            f"{name}_": getattr(learned.diagnostics, name)
            for name in ("homophily", "graph_weights", "graph_recall")
        }
        return replace(learned, attributes=learned.attributes | graphs)
