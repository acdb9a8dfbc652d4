"""The data dependencies between the statements of an event."""

import networkx as nx

from graphs.ir.nodes import Body, Statement, iterate_reads, iterate_statements


def build_dataflow_graph(body: Body) -> nx.DiGraph:
    """Return a graph whose nodes are the statements of `body`, at every depth.

    An edge leads from the statement that assigns a variable to each statement that reads it. The edge attribute `names`
    lists those reads as the spec spells them.
    """
    graph = nx.DiGraph()
    writers: dict[str, Statement] = {}
    for statement in iterate_statements(body):
        graph.add_node(statement)
        for read in iterate_reads(*statement.operands):
            writer = writers.get(read.variable)
            if writer is not None:
                graph.add_edge(writer, statement)
                graph.edges[writer, statement].setdefault("names", []).append(read.text)
        writers.update(dict.fromkeys(statement.outputs, statement))
    return graph
