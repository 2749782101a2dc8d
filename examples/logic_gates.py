"""A perceptron learns AND and OR, and cannot learn XOR, which no line separates."""

from tricklefit import Client

INPUTS = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
GATES = {"and": [1, -1, -1, -1], "or": [1, 1, 1, -1], "xor": [-1, 1, 1, -1]}

with Client() as client:
    for gate, outputs in GATES.items():
        model = client.create(f"example-{gate}", features=2, rule="perceptron")
        try:
            fit = model.fit(INPUTS, outputs, max_epochs=50)
            if fit.converged:
                line = model.weights()
                print(f"{gate}: converged in {fit.epochs} epochs, weights {line.weights}, bias {line.bias}")
            else:
                print(f"{gate}: not converged after {fit.epochs} epochs")
        finally:
            model.delete()
