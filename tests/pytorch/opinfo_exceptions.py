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
        "of arbitrary signs: test_decompositions.py checks them": "svd linalg.eigh linalg.svd",
        "sparse": "to_sparse sparse.mm sparse.sampled_addmm",
    }
)

NO_RULE = _names(
    {
        "other matrix decompositions, and what is built on them": """
            cholesky_inverse geqrf lu lu_solve lu_unpack matrix_exp ormqr linalg.cholesky_ex
            linalg.cond linalg.householder_product linalg.inv_ex linalg.ldl_factor
            linalg.ldl_factor_ex linalg.ldl_solve linalg.lu linalg.lu_factor linalg.lu_factor_ex
            linalg.lu_solve linalg.solve_ex linalg.tensorinv linalg.tensorsolve
        """,
        "Bessel functions, incomplete gamma functions and orthogonal polynomials": """
            i0 igamma igammac special.airy_ai special.bessel_j0 special.bessel_j1 special.bessel_y0
            special.bessel_y1 special.i0e special.i1 special.i1e special.modified_bessel_i0
            special.modified_bessel_i1 special.modified_bessel_k0 special.modified_bessel_k1
            special.scaled_modified_bessel_k0 special.scaled_modified_bessel_k1
            special.spherical_bessel_j0 special.chebyshev_polynomial_t
            special.chebyshev_polynomial_u special.chebyshev_polynomial_v
            special.chebyshev_polynomial_w special.hermite_polynomial_h
            special.hermite_polynomial_he special.laguerre_polynomial_l
            special.legendre_polynomial_p
            special.shifted_chebyshev_polynomial_t special.shifted_chebyshev_polynomial_u
            special.shifted_chebyshev_polynomial_v special.shifted_chebyshev_polynomial_w
        """,
        "kernels that only PyTorch's own functions call": """
            max_pool2d_with_indices_backward native_batch_norm native_dropout_backward
            native_group_norm native_layer_norm slice grid_sampler_3d hash_tensor
        """,
        "rare in models": """
            frexp gradient histogram histogramdd mode nonzero_static linalg.vander
            nn.functional.multi_margin_loss nn.functional.multilabel_margin_loss
            nn.functional.ctc_loss
        """,
    }
)

SAME_SIZES_ONLY = _names({"with a row repeated, its offsets would fall": "embedding_bag"})

# The position of a result that PyTorch may take from any of several equal elements.
TIES = dict.fromkeys("kthvalue median nanmedian topk sort".split(), 1) | {"argsort": 0}

# These are judged on inputs with NaN and infinities only so far: where the graph's result is
# finite, it is PyTorch's.
LOOSE_AT_INFINITY = _names(
    {
        "a sum of infinities and zeros depends on how it is computed": """
            conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d group_norm
            instance_norm batch_norm layer_norm interpolate upsample_bilinear var_mean std_mean gelu
            scaled_dot_product_attention multi_head_attention_forward bilinear einsum tensordot
            logdet det inv solve solve_triangular cholesky matrix_power multi_dot cov corrcoef
            stft hfft hfft2 hfftn irfft irfft2 irfftn eigvalsh svdvals qr slogdet pinv pinverse
            lstsq matrix_rank triangular_solve cholesky_solve
        """,
        "the run fails, as PyTorch's result is arbitrary": "grid_sample grid_sampler_2d unique",
    }
)
FINITE_ONLY = _names({"one gives the limit at an infinity, and the other NaN": "polygamma zeta"})
