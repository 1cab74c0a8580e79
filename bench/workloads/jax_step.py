"""Three gradient steps of a small network in JAX."""
import jax
import jax.numpy as jnp


def loss(weights, x, y):
    return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


@jax.jit
def step(weights, x, y):
    value, gradients = jax.value_and_grad(loss)(weights, x, y)
    return [weight - 0.01 * gradient for weight, gradient in zip(weights, gradients)], value


keys = jax.random.split(jax.random.key(0), 4)
weights = [jax.random.normal(keys[0], (32, 64)), jax.random.normal(keys[1], (64, 1))]
x, y = jax.random.normal(keys[2], (128, 32)), jax.random.normal(keys[3], (128, 1))
for index in range(3):
    weights, value = step(weights, x, y)
    # XLA picks its kernels by timing them, so the last digits differ between bare runs too.
    print(jax.default_backend(), index, f"{value:.1f}")
