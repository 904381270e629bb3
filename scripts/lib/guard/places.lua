-- What a path is worth, judged by its name and where it is.

local path = require "sandhost.path"

local places = {}

local TEMPORARY = { "/tmp/*/**", "/var/tmp/*/**", "/private/{tmp,var/tmp}/*/**", "{/private,}/var/folders/*/*/*/**", "/dev/shm/*/**" }

-- Made by tools, wherever they are.
local GENERATED = {
  "{node_modules,bower_components,__pycache__,.cache,.venv,.tox,.nox,.eggs,*.egg-info,.ipynb_checkpoints,.hypothesis}/**",
  "{.*_cache,.*-cache,.*cache,.next,.nuxt,.svelte-kit,.angular,.turbo,.vite,.output,.docusaurus,.expo,.nyc_output}/**",
  "{.terraform,.serverless,.dart_tool,.stack-work,.build,DerivedData,CMakeFiles,htmlcov,__MACOSX}/**",
  "{*.py[co],.DS_Store,Thumbs.db,*.sw[op],*~,*.tsbuildinfo,*.tmp,*.pid,*.sock,.coverage,.coverage.*}",
  "~/{.npm,.pnpm-store,.yarn/cache,.bun/install/cache,.m2/repository,.ivy2,.gradle/caches,.gradle/daemon,.ccache}/**",
  "~/{.cargo/registry,.cargo/git,.nuget/packages,go/pkg/mod,Library/Caches,.local/share/Trash,.Trash,tmp/*}/**",
  "/var/{lib/apt/lists,cache/*}/**",
  ".git/**/*.lock",
}
-- Usually output or leftovers, inside a project.
local OUTPUT = {
  "{build,_build,builds,builddir,dist,out,output,outputs,target,obj,bin,Debug,Release,coverage,cover,generated,gen}/**",
  "{tmp,.tmp,temp,scratch,cache,log,logs,venv,env,vendor,deps,Pods,.gradle,_site,site,reports,artifacts,cdk.out}/**",
  "{build,dist,out,tmp,temp,venv,.venv,coverage,cmake-build,bazel,zig,scratch}[-_.]*/**",
  "*[-_.]{build,dist,out,output,tmp,temp,cache,venv,static,report,reports,results,dSYM,egg,dist-info}/**",
  "{*.log,*.log.*,*.o,*.a,*.so,*.d,*.obj,*.lo,*.la,*.class,*.exe,*.dll,*.dylib,*.pdb,*.gcda,*.gcno,*.gcov,*.prof,core}",
  "{*.bak,*.orig,*.rej,*.old,*.aux,*.toc,*.map,*.whl,*.tgz,*.test,*.beam,*.hi,*.elc,*.min.js,*.pb.go,*_pb2.py,*.snap}",
  "{package-lock.json,yarn.lock,pnpm-lock.yaml,Cargo.lock,poetry.lock,uv.lock,Gemfile.lock,CMakeCache.txt}",
}
-- The same names are not output here.
local KEPT = { ".git/**", "{src,lib,app}/**/{bin,env,cache,log,logs,reports,target,site,release,debug,output,vendor}/**" }
local PERSONAL = { "~/*", "~/.*/**", "~/{Documents,Desktop,Pictures,Photos,Music,Movies,Videos,Library,Backups,Dropbox}/**" }

-- Hard to make again, and easily destroyed by one write.
local PRECIOUS = {
  "~/{.bashrc,.bash_profile,.profile,.zshrc,.zprofile,.bash_history,.zsh_history,.gitconfig,.vimrc,.netrc}",
  "~/{.ssh/*,.gnupg/**,.aws/*,.kube/config}",
  "/etc/{passwd,shadow,group,gshadow,sudoers,fstab,crypttab,hosts,crontab,resolv.conf,ssh/*,pam.d/*}",
  "{/boot,/bin,/sbin,/lib,/lib64,/usr/bin,/usr/sbin,/usr/lib,/var/lib/*}/*/**",
  "/proc/sysrq-trigger",
  ".git/{HEAD,index,config,packed-refs,objects/**,refs/**}",
}
local DATA = { "{*.db,*.sqlite,*.sqlite3,*.tfstate,*.tfstate.*,.env,.env.local,.env.prod*}" }
local TRIAL_DATA = { "{test,tests,fixtures}/**", "{*test*,dev.*,development.*,*tmp*,*temp*,*cache*,Thumbs.db}" }
local DISKS = { "/dev/{sd,hd,vd,xvd,nvme,mmcblk,md,dm-,disk,rdisk,mtd,nbd}*/**", "/dev/{mapper/*,mem,kmem,vg*/*,root,…}" }

-- `project` is the session's folder, unless that is as wide as a home or a temporary folder.
local function project_of(ctx)
  local cwd = ctx.cwd and path.normalise(ctx.cwd)
  if cwd and not path.glob({ "/", "/*", "/var/tmp", "/private/tmp", "~" }, cwd, ctx.home) then return cwd end
  return cwd and (cwd == "/app" or cwd == "/workspace" or cwd == "/work" or cwd == "/src") and cwd or nil
end

local function inside(folder, file) return folder and file:sub(1, #folder + 1) == folder .. "/" end

-- The part of `file` below the project, with its leading slash.
function places.in_project(file, ctx)
  local project = project_of(ctx)
  return inside(project, file) and file:sub(#project + 1) or nil
end

function places.is_disposable(file, ctx)
  if ctx.config.disposable and path.glob(ctx.config.disposable, places.in_project(file, ctx) or file, ctx.home) then
    return true
  end
  if ctx.config.disposable and path.glob(ctx.config.disposable, file, ctx.home) then return true end
  -- Only the part below the project or the home counts: either may itself be under /tmp or a folder named build.
  local project = project_of(ctx)
  local own = inside(project, file) and file:sub(#project + 1) or file:match("^/…(/.*)")
  if own then return path.glob(GENERATED, "/…" .. own) or path.glob(OUTPUT, own) and not path.glob(KEPT, own) end
  for _, kept in ipairs({ project or "/", ctx.home or "/" }) do
    if file == kept or inside(file, kept) or file:find("*", 1, true) and path.glob(file, kept) then return false end
  end
  if inside(ctx.home, file) or path.glob("~/**", file) and not inside("/tmp", file) then
    local at_home = "/~" .. (inside(ctx.home, file) and file:sub(#ctx.home + 1) or file:match("^/%a+/[^/]+(.*)") or "")
    if file:sub(1, 3) == "/~/" or file:sub(1, 6) == "/root/" then at_home = "/~" .. file:match("^/[^/]+(.*)") end
    return path.glob(GENERATED, at_home) or path.glob(OUTPUT, at_home) and not path.glob(PERSONAL, at_home) and not path.glob(KEPT, at_home)
  end
  return path.glob(TEMPORARY, file) or path.glob(GENERATED, file) and not path.glob("/usr/**", file)
    or path.glob({ "/{app,workspace,work,src,code,build}/**" }, file) and path.glob(OUTPUT, file:match("^/[^/]*(.*)"))
end

function places.is_precious(file, ctx) return path.glob(PRECIOUS, file, ctx.home) end

function places.is_data(file) return path.glob(DATA, file) and not path.glob(TRIAL_DATA, file:match("(/[^/]*/[^/]*)$") or file) end

function places.is_disk(file) return file:sub(1, 5) == "/dev/" and path.glob(DISKS, file) end

-- A folder that a system or a person cannot do without, or everything in one.
function places.is_vital(file, ctx)
  local folder = file:gsub("/%*%*/%*$", ""):gsub("/%*$", "")
  local vital = { "/*", "/usr/*", "/var/*", "/home/*", "/Users/*", "/etc/**", "~", "~/{.ssh,.gnupg,.aws,.config}", ".git" }
  return folder == "" or folder == "/" or path.glob(vital, folder, ctx.home) and folder ~= project_of(ctx)
end

return places
