from tests.disk.test_verdicts import wrong


async def test_the_sessions_own_env_file_may_be_changed_but_not_read(project):
    made = project(ignore=".env*", before=".env")
    await made.during(".env.local")
    cases = {
        ".env.local": ["rm .env.local", "echo A=1 > .env.local"],
        "protect.secret": ["cat .env.local", "mv .env.local a.txt", "echo A=1 >> .env", "echo A=1 > .env.prod"],
    }
    assert await wrong(made, cases) == ""
