from mmseg.models.decode_heads import PIDHead
from mmseg.models.utils import resize
from mmseg.utils import SampleList
from torch import Tensor

from ...registry import register_part


@register_part
class MultiLossPIDHead(PIDHead):
    """MMSeg's head, which ignores any loss after its four. This applies them to the main output."""

    def loss_by_feat(
        self, seg_logits: tuple[Tensor, ...], batch_data_samples: SampleList
    ) -> dict[str, Tensor]:
        terms = super().loss_by_feat(seg_logits, batch_data_samples)
        labels = self._stack_batch_gt(batch_data_samples)[0][:, 0]
        logits = resize(seg_logits[1], labels.shape[1:], None, "bilinear", self.align_corners)
        for loss in self.loss_decode[4:]:
            term = loss(logits, labels, ignore_index=self.ignore_index)
            terms[loss.loss_name] = terms.get(loss.loss_name, 0) + term
        return terms
