"""Short ways to drive a daemon through the SDK, which costs less than starting the command."""

from axl.sdk import Options

YES = Options(approval="yes", attended=False)
NOBODY = Options(attended=False)


async def trust(axl):
    async with axl.connect() as client:
        return await client.trust()


async def direct(axl, name, arguments=None, options=YES):
    async with axl.connect() as client:
        return await client.call_tool(name, arguments, options=options)


async def start(axl, options=YES, session=None):
    async with axl.connect() as client:
        session = session or (await client.create(options)).id
        await client.send(session, "Go.", options=options)
        return session


async def settled(axl, session):
    async with axl.connect() as client:
        await client.wait(session)
        return await client.tree(session)


async def turn(axl, options=YES, session=None):
    """One prompt to its end. Returns the root's node."""
    return await settled(axl, await start(axl, options, session))


def events(axl, session, kind):
    return [event for event in axl.log(session) if event["type"] == kind]


def results(axl, session):
    return [event["result"] for event in events(axl, session, "tool_finished")]


def notices(axl, session):
    return "\n".join(event["text"] for event in events(axl, session, "notice"))


def configure(axl, text):
    (axl.project / ".axl").mkdir(exist_ok=True)
    (axl.project / ".axl" / "config.toml").write_text(text)
