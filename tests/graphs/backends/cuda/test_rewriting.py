import pytest
import torch

from graphs.backends.cuda.rewriting import compute_eigendecomposition


@pytest.mark.parametrize("size", [2, 3])
def test_eigendecomposition_matches_torch(size):
    factors = torch.randn(50, size, size, dtype=torch.float64)
    identity = torch.eye(size, dtype=torch.float64)[None]
    matrices = torch.cat([factors @ factors.mT, identity, 0 * identity, identity * torch.arange(size)])
    eigenvalues, eigenvectors = compute_eigendecomposition(matrices)
    torch.testing.assert_close(eigenvalues, torch.linalg.eigvalsh(matrices))
    torch.testing.assert_close(eigenvectors @ eigenvalues.diag_embed() @ eigenvectors.mT, matrices)
    torch.testing.assert_close(eigenvectors @ eigenvectors.mT, identity.expand_as(matrices))
