from mcp.server.fastmcp import FastMCP

server = FastMCP("orders", log_level="ERROR")


@server.tool()
def order(number: int) -> dict:
    """Look up an order."""
    return {"number": number, "status": "packed"}


@server.tool()
def couriers() -> list[str]:
    """List the couriers."""
    return ["bike", "van"]


server.run()
