"""Decompositions whose signs are arbitrary, which PyTorch's table of operators cannot judge."""

import ch2o

import torch


def test_verify_allows_other_signs():
    def model(x):
        square = torch.linalg.eigh(x.mT @ x)
        return x @ square.eigenvectors, torch.linalg.svd(x).U, torch.svd(x).V

    torch.manual_seed(0)
    report = ch2o.verify(model, [torch.randn(2, 5, 3)], generated=0)
    assert report, report
