return {
  { prompt = "add a migration", config = { text = "We use Alembic.", when = "(?i)migration" }, context = "Alembic" },
  { prompt = "hello", config = { text = "Be brief." }, allow = {}, fault = "permission" },
}
