"""The operators of PyTorch's table that are not judged in full, each under its reason."""


def _names(reasons):
    return {name: reason for reason, names in reasons.items() for name in names.split()}


LEFT_OUT = _names(
    {
        "random: test_random.py checks their distributions": """
            bernoulli cauchy exponential geometric log_normal multinomial normal rand_like randint
            randint_like randn randn_like uniform pca_lowrank svd_lowrank nn.functional.rrelu
            nn.functional.alpha_dropout nn.functional.dropout nn.functional.dropout2d
            nn.functional.dropout3d nn.functional.feature_alpha_dropout
            nn.functional.fractional_max_pool2d nn.functional.fractional_max_pool3d
        """,
        "uninitialised, or about storage": """
            empty empty_like empty_permuted empty_strided new_empty new_empty_strided resize_
            resize_as_ as_strided as_strided_copy as_strided_scatter
        """,
        "sparse": "to_sparse sparse.mm sparse.sampled_addmm",
    }
)

NO_RULE = _names({})

# The position of a result that PyTorch may take from any of several equal elements.
TIES = dict.fromkeys("kthvalue median nanmedian topk sort".split(), 1) | {"argsort": 0}

FINITE_ONLY = _names({})
