"""Graph networks from chainer-chemistry."""

import ch2o  # noqa: F401  Chainer imports only after it
from ch2o.testing.samples import floats

import chainer
import chainer.functions as F
import numpy as np
from chainer_chemistry import links as chem_links
from chainer_chemistry import models as chem
from chainer_chemistry.dataset.graph_dataset.base_graph_data import SparseGraphData
from chainer_chemistry.models.cgcnn import CGCNN
from chainer_chemistry.models.cwle.cwle_net import GGNN_CWLE
from chainer_chemistry.models.gwm.gwm_net import GGNN_GWM, NFP_GWM
from chainer_chemistry.models.relgcn import RelGCNSparse

from zoo import Case, generate

MOLECULES = (3, 9), (1, 14), (5, 4)  # batch, atoms


def molecules(batch, atoms, bond_types=None):
    """Atomic numbers and adjacency matrices of random trees, padded with zeros to `atoms`."""
    numbers = np.random.choice(np.array([6, 6, 7, 8, 9, 16], "i"), (batch, atoms))
    adjacency = np.zeros((batch, bond_types or 1, atoms, atoms), "f")
    for i in range(batch):
        real = atoms - i % 3
        numbers[i, real:] = 0
        for atom in range(1, real):
            bond, other = (
                np.random.randint(bond_types or 1),
                np.random.randint(max(atom - 3, 0), atom),
            )
            adjacency[i, bond, atom, other] = adjacency[i, bond, other, atom] = 1
    if bond_types:
        return numbers, adjacency
    return numbers, adjacency[:, 0] + np.eye(atoms, dtype="f") * (numbers > 0)[:, None]


def molecule_calls(bond_types=None, extra=lambda batch, atoms: ()):
    return lambda: [(*molecules(*size, bond_types), *extra(*size)) for size in MOLECULES]


def rings(*sizes):
    """Several ring graphs as one: each node's graph, each edge's graph, and the edges' ends."""
    graph = np.repeat(np.arange(len(sizes), dtype="i"), sizes)
    starts = np.cumsum((0, *sizes[:-1]))
    ends = [start + np.roll(np.arange(size), 1) for start, size in zip(starts, sizes)]
    return graph, graph.copy(), np.arange(len(graph), dtype="i"), np.concatenate(ends).astype("i")


class SparseBatch(chainer.Chain):
    """Give arrays to a chainer_chemistry model that wants them as attributes of one object."""

    def __init__(self, model):
        super().__init__()
        with self.init_scope():
            self.model = model

    def forward(self, x, edge_index, edge_attr, batch):
        return self.model(SparseGraphData(x, edge_index, edge_attr, batch=batch))


def crystals(*sizes):
    atoms = sum(sizes)
    members = np.split(np.arange(atoms, dtype="i"), np.cumsum(sizes)[:-1])
    neighbours = np.random.randint(atoms, size=(atoms, 12), dtype="i")
    return floats(atoms, 92), floats(atoms, 12, 41), members, neighbours


def distances(batch, atoms):
    positions = floats(batch, atoms, 3) * 2
    numbers = np.random.randint(1, 10, (batch, atoms), "i")
    return numbers, np.linalg.norm(positions[:, None] - positions[:, :, None], axis=3)


def sparse_molecules(*sizes):
    graph, _, start, end = rings(*sizes)
    numbers, bonds = (
        np.random.randint(1, 10, len(graph), "i"),
        np.random.randint(4, size=len(end), dtype="i"),
    )
    return numbers, np.stack([start, end]), bonds, graph


def scaled_predictor():
    scaler = chem_links.scaler.standard_scaler.StandardScaler()
    scaler.fit(floats(20, 3) * 5 + 2)
    return chem.prediction.GraphConvPredictor(chem.GGNN(8), chem.MLP(3), scaler)


def super_node(batch, atoms):
    return (floats(batch, 10),)


CASES = {
    "nfp": Case(lambda: chem.NFP(8), molecule_calls()),
    "ggnn": Case(lambda: chem.GGNN(8), molecule_calls(4)),
    "ggnn_masked": Case(
        lambda: chem.GGNN(8, concat_hidden=True, weight_tying=False),
        molecule_calls(4, lambda *shape: ((np.random.random(shape) < 0.8).astype("f"),)),
    ),
    "rsgcn": Case(lambda: chem.RSGCN(8, use_batch_norm=True), molecule_calls()),
    "relgcn": Case(lambda: chem.RelGCN(8, scale_adj=True), molecule_calls(4)),
    "mpnn": Case(lambda: chem.MPNN(8, hidden_channels=8), molecule_calls(4)),
    "schnet": Case(chem.SchNet, lambda: [distances(*s) for s in [(3, 9), (1, 14), (5, 4)]]),
    "cgcnn": Case(lambda: CGCNN(8), lambda: [crystals(4, 7), crystals(3, 1, 5, 2)]),
    "relgcn_sparse": Case(
        lambda: SparseBatch(RelGCNSparse(8)),
        lambda: [sparse_molecules(4, 7), sparse_molecules(9), sparse_molecules(3, 5, 3)],
    ),
    "ggnn_gwm": Case(lambda: GGNN_GWM(8), molecule_calls(4, super_node)),
    "nfp_gwm": Case(lambda: NFP_GWM(8), molecule_calls(None, super_node)),
    "ggnn_cwle": Case(
        lambda: GGNN_CWLE(8),
        molecule_calls(4, lambda *shape: (np.random.randint(50, size=shape, dtype="i"),)),
    ),
    "predictor_with_scaler": Case(scaled_predictor, molecule_calls(4), method="predict"),
    "regressor_loss": Case(
        lambda: chem.Regressor(chem.NFP(2), metrics_fun={"mae": F.mean_absolute_error}),
        molecule_calls(None, lambda batch, atoms: (floats(batch, 2),)),
    ),
}

if __name__ == "__main__":
    generate(CASES)
